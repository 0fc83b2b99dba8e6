"""The command line's grammar. Nothing heavy is imported here, so that --help is instant."""

import argparse
import ast
import contextlib
import re
from typing import Any, NoReturn

import jaxhaze
from jaxhaze.export import FORMATS

_OWN = "a weights file, a work directory, or hf://owner/name on huggingface.co"
_WEIGHTS = f"ipudn_lite, ipudn, dcpdn, dark_channel, dllf_lite, {_OWN}"
_DATA = (
    "a folder of hazy and clear pictures, clear pictures and depth, hazy photos and disparity, or light fields; "
    "or tfds:NAME. Repeat it to mix sets"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jaxhaze: {message} (see {self.prog} --help)\n")


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="jaxhaze", description="Remove haze from photos and video, and train the models that do it.")
    root.add_argument("--version", action="version", version=f"jaxhaze {jaxhaze.__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )

    dehaze = command("dehaze", "dehaze photos, videos or folders of them")
    dehaze.add_argument("inputs", nargs="+", metavar="INPUT", help="a file, or a folder with its subfolders")
    dehaze.add_argument("-o", "--output", required=True, metavar="OUT", help="a file for one input, or a folder")
    dehaze.add_argument(
        "--weights",
        default="ipudn_lite",
        metavar="W",
        help=f"ipudn_lite (the default), ipudn, dcpdn, dark_channel, {_OWN}",
    )
    dehaze.add_argument(
        "--strength", type=float, default=1.0, metavar="S", help="0 does nothing, 1 is normal, 2 is the most"
    )
    dehaze.add_argument("--keep-brightness", action="store_true", help="give the result the photo's mean brightness")
    dehaze.add_argument(
        "--keep-colours", "--keep-colors", action="store_true", help="keep each pixel's hue and saturation"
    )
    dehaze.add_argument(
        "--light", type=_colour, metavar="R,G,B", help="the haze's colour, as in 200,210,225 or #c8d2e1"
    )
    dehaze.add_argument("--sequence", action="store_true", help="steady each folder's photos as the frames of a video")
    dehaze.add_argument(
        "--format", help="jpg, png, tif, webp, bmp, avif, heic, jxl or exr; by default each photo's own"
    )
    dehaze.add_argument(
        "--quality", type=int, metavar="Q", help="1 to 100, for lossy formats; by default near the source's"
    )
    dehaze.add_argument("--codec", help="h264, hevc, av1, vp9, prores, ffv1 or another; by default each video's own")
    dehaze.add_argument(
        "--start", type=_seconds, default=0.0, metavar="TIME", help="begin videos here, as in 90 or 1:30"
    )
    dehaze.add_argument("--end", type=_seconds, metavar="TIME", help="end videos here")
    dehaze.add_argument("--strip-metadata", action="store_true", help="keep only what the picture needs to look right")
    dehaze.add_argument("--save-haze", action="store_true", help="also write each photo's transmission map and light")
    dehaze.add_argument(
        "--save-steps", action="store_true", help="also write each photo, its transmission and its light at every step"
    )
    dehaze.add_argument(
        "--side-by-side", action="store_true", help="also write before and after in one picture or video"
    )
    _settings(dehaze, "change the model, as in steps=3")
    _overwrite(dehaze)

    saliency = command("saliency", "find the salient object in a light field")
    saliency.add_argument("image", nargs="?", metavar="IMAGE", help="the all-focus image; by default one is composed")
    saliency.add_argument("--stack", required=True, metavar="FOLDER|FILE.mat", help="the slices, in order of focus")
    saliency.add_argument("-o", "--output", required=True, metavar="MASK.png")
    saliency.add_argument("--weights", default="dllf_lite", metavar="W", help=f"dllf_lite (the default), {_OWN}")
    saliency.add_argument("--overlay", metavar="FILE", help="also write the image with all but the object dimmed")
    saliency.add_argument("--attention", metavar="FILE", help="also write a plot of each slice's weight by step")
    _settings(saliency, "change the model, as in steps=3")
    _overwrite(saliency)

    evaluate = command("evaluate", "score models, or saved predictions, on hazy pictures or light fields")
    evaluate.add_argument(
        "data", nargs="+", metavar="DATA", help="a folder of pairs, photos or light fields; or tfds:NAME"
    )
    repeated: dict[str, Any] = dict(action="append", default=[])
    evaluate.add_argument(
        "--weights", metavar="[NAME=]W", help=f"{_WEIGHTS}; by default ipudn_lite. Repeat it", **repeated
    )
    evaluate.add_argument(
        "--predictions", metavar="[NAME=]DIR", help="results named like the inputs. Repeat it", **repeated
    )
    evaluate.add_argument("--with-input", action="store_true", help="also score the hazy pictures as they are")
    evaluate.add_argument(
        "--protocol", help="rgb (the default), downsampled, luma, ipudn_synthetic, ipudn_real or dcpdn"
    )
    form = evaluate.add_mutually_exclusive_group()
    form.add_argument(
        "--format", default="text", choices=("text", "json", "csv", "markdown", "latex"), help="of the table"
    )
    form.add_argument("--json", dest="format", action="store_const", const="json", help="the same as --format json")
    evaluate.add_argument("--scores", type=_names, metavar="A,B", help="the table's columns, as in psnr,ssim,fade")
    evaluate.add_argument(
        "--seeds", action="store_true", help="give mean and deviation for runs that differ only in their seed"
    )
    evaluate.add_argument("--cost", action="store_true", help="add parameters, multiply-adds and latency")
    evaluate.add_argument(
        "--trained-on", metavar="PATH", help="say which test scenes this set holds too. Repeat it", **repeated
    )
    evaluate.add_argument("--csv", metavar="FILE", help="write each image's scores")
    evaluate.add_argument("--report", metavar="FILE.html", help="write a page with the table, charts and pictures")
    _settings(evaluate, "change every model, as in steps=3")
    _overwrite(evaluate)

    train = command("train", "train a model; the same command again resumes")
    train.add_argument(
        "config", metavar="PRESET|CONFIG.py", help="ipudn_lite, finetune, ipudn, dcpdn, gunet, dllf, or another"
    )
    train.add_argument("--data", required=True, action="append", metavar="PATH", help=_DATA)
    train.add_argument("--workdir", required=True, metavar="DIR", help="where checkpoints, logs and weights go")
    train.add_argument("--init", metavar="W", help=f"start from a bundled model, {_OWN}")
    train.add_argument(
        "--init-parts", type=_names, metavar="A,B", help="take only these parts, and start the rest afresh"
    )
    train.add_argument(
        "--validate", metavar="PATH", help="score whole pictures of this set, in place of held-out crops"
    )
    train.add_argument("--profile", action="store_true", help="write a trace of ten steps into DIR/profile")
    train.add_argument("--steps", type=int, metavar="N", help="scale the whole recipe to N steps")
    _settings(train, "change the config, as in stages.main.batch=32")
    many = train.add_argument_group("several hosts")
    joining = many.add_mutually_exclusive_group()
    joining.add_argument("--cluster", action="store_true", help="find the other hosts of a TPU pod or Slurm job")
    joining.add_argument("--coordinator", metavar="ADDRESS:PORT", help="or name the first host yourself")
    many.add_argument("--hosts", type=int, metavar="N", help="how many hosts there are")
    many.add_argument("--host", type=int, metavar="I", help="which this is, from 0")

    synthesize = command("synthesize", "make hazy pictures or focal stacks from pictures with depth")
    synthesize.add_argument(
        "scenes", metavar="SCENES", help="a folder with depth/, and clear/ for haze or image/ for stacks"
    )
    synthesize.add_argument("-o", "--output", required=True, metavar="OUT", help="the folder to write")
    synthesize.add_argument(
        "--recipe",
        metavar="NAME",
        help="a paper's haze: ipudn_low, ipudn_mid, ipudn_high, ipudn_colour_cast or dcpdn; stacks: lens or camouflage",
    )
    synthesize.add_argument("--copies", type=int, default=1, metavar="N", help="hazy pictures of each scene")
    synthesize.add_argument("--seed", type=int, default=0)
    _disparity(synthesize)
    _settings(synthesize, "change the haze or the stacks, as in density=1,3 or slices=8")
    _overwrite(synthesize)

    prepare = command("prepare", "pack a data set as TFDS, in sharded ArrayRecord files")
    prepare.add_argument("data", metavar="DATA", help="a folder in any layout that train reads")
    prepare.add_argument("--name", required=True, help="the set's name, for --data tfds:NAME")
    prepare.add_argument("-o", "--output", metavar="DIR", help="by default $TFDS_DATA_DIR or ~/tensorflow_datasets")
    _disparity(prepare)

    convert = command("convert", "turn the authors' IPUDN or DCPDN checkpoint into a weights file")
    convert.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="one file, or IPUDN's three stage files")
    convert.add_argument("-o", "--output", required=True, metavar="W.safetensors")
    _overwrite(convert)

    export = command("export", "write a model in a form that runs elsewhere")
    export.add_argument("weights", metavar="W", help=_WEIGHTS)
    export.add_argument("--format", required=True, choices=FORMATS)
    export.add_argument("-o", "--output", required=True, metavar="OUT")
    export.add_argument("--size", type=_size, metavar="HEIGHTxWIDTH", help="fix the picture's size")
    _settings(export, "change the model, as in steps=3")
    _overwrite(export)
    for each in commands.choices.values():
        each.add_argument(
            "--import",
            dest="code",
            metavar="FILE.py|MODULE",
            help="first run your own code, which registers models, losses or metrics",
            **repeated,
        )
    return root


def _overwrite(command: argparse.ArgumentParser) -> None:
    command.add_argument("--overwrite", action="store_true", help="replace results that exist already")


def _disparity(command: argparse.ArgumentParser) -> None:
    command.add_argument("--disparity", action="store_true", help="the maps in depth/ hold disparity: bright is near")


def _settings(command: argparse.ArgumentParser, summary: str) -> None:
    command.add_argument("--set", type=_setting, action="append", default=[], metavar="KEY=VALUE", help=summary)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _colour(text: str) -> tuple[float, ...]:
    """Three numbers up to 1, as --save-haze writes them, or up to 255, or six hexadecimal digits."""
    with contextlib.suppress(ValueError):
        if "," not in text and len(levels := bytes.fromhex(text.removeprefix("#"))) == 3:
            return tuple(level / 255 for level in levels)
        if len(values := [float(part) for part in text.split(",")]) == 3 and all(0 <= x <= 255 for x in values):
            return tuple(value / (255 if max(values) > 1 else 1) for value in values)
    raise argparse.ArgumentTypeError(f"expected a colour such as 200,210,225 or #c8d2e1, not {text!r}")


def _seconds(text: str) -> float:
    if not re.fullmatch(r"(\d{1,9}:){0,2}(\d{1,9}\.?\d*|\.\d+)", text):
        raise argparse.ArgumentTypeError(f"expected a time such as 90, 1:30 or 0:01:30.5, not {text!r}")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":"))))


def _size(text: str) -> tuple[int, int]:
    height, _, width = text.partition("x")
    if not (height.isdecimal() and width.isdecimal()):
        raise argparse.ArgumentTypeError(f"expected a size such as 480x640, not {text!r}")
    return int(height), int(width)


def _setting(text: str) -> tuple[str, Any]:
    """The value is a Python literal if it reads as one, and otherwise text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    try:
        return key.strip(), ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return key.strip(), value
