"""One function for each command. Each returns the exit status."""

import dataclasses
import json
import logging
from argparse import Namespace

import jaxhaze
from jaxhaze.errors import JaxhazeError, listing

logger = logging.getLogger(__name__)


def dehaze(arguments: Namespace) -> int:
    options = {key: value for key, value in vars(arguments).items() if key not in ("command", "weights", "set")}
    report = jaxhaze.dehaze_files(model=jaxhaze.load(arguments.weights, **dict(arguments.set)), **options)
    if report.passed_over:
        names = listing((path.name for path in report.passed_over), 3)
        logger.info("Passed over other files and earlier results: %s.", names)
    strangers = [path for path, made in report.made_otherwise.items() if not made]
    if settings := [made for made in report.made_otherwise.values() if made]:
        message = "Kept %d results that were made with other settings (%s); --overwrite replaces them."
        logger.warning(message, len(settings), listing(dict.fromkeys(settings), 2))
    if strangers:
        message = (
            "Kept %d files that have the names of results but may be originals, so their photos were not done: %s."
        )
        logger.warning(message, len(strangers), listing(strangers, 3))
    if same := set(report.kept) - report.made_otherwise.keys():
        logger.warning("Kept %d results that were there already; --overwrite replaces them.", len(same))
    if report.written:
        what = report.written[0] if len(report.written) == 1 else f"{len(report.written)} files to {arguments.output}"
        print(f"Wrote {what}" + (f"; {len(report.failed)} failed" if report.failed else ""))
    return 1 if report.failed else 0


def saliency(arguments: Namespace) -> int:
    jaxhaze.saliency_files(
        arguments.image,
        arguments.stack,
        arguments.output,
        jaxhaze.load(arguments.weights, **dict(arguments.set)),
        overlay=arguments.overlay,
        attention=arguments.attention,
        overwrite=arguments.overwrite,
    )
    print(f"Wrote {', '.join(filter(None, (arguments.output, arguments.overlay, arguments.attention)))}")
    return 0


def evaluate(arguments: Namespace) -> int:
    if arguments.set and arguments.predictions:
        raise JaxhazeError("--set changes a model, and --predictions scores saved pictures without one")
    chosen = arguments.weights or (arguments.set and "ipudn_lite")
    result = jaxhaze.evaluate(
        arguments.data,
        jaxhaze.load(chosen, **dict(arguments.set)) if chosen else None,
        predictions=arguments.predictions,
        protocol=arguments.protocol,
        csv=arguments.csv,
        overwrite=arguments.overwrite,
    )
    if arguments.json:
        print(json.dumps({**dataclasses.asdict(result), "method": result.method}))
    else:
        print(f"{result}\nProtocol {result.protocol}: {result.method}")
    return 0


def train(arguments: Namespace) -> int:
    from jaxhaze.training import hosts

    by_hand = (arguments.coordinator, arguments.hosts, arguments.host)
    if None not in by_hand:
        hosts.join_hosts(*by_hand)
    elif any(value is not None for value in by_hand):
        raise JaxhazeError("--coordinator, --hosts and --host go together")
    elif arguments.cluster:
        hosts.join_cluster()
    weights = jaxhaze.train(
        arguments.config,
        arguments.data,
        arguments.workdir,
        init=arguments.init,
        steps=arguments.steps,
        overrides=dict(arguments.set),
    )
    print(f"The weights are in {weights}")
    return 0


def synthesize(arguments: Namespace) -> int:
    count = jaxhaze.synthesize(
        arguments.scenes,
        arguments.output,
        copies=arguments.copies,
        seed=arguments.seed,
        haze=dict(arguments.set),
        disparity=arguments.disparity,
        overwrite=arguments.overwrite,
    )
    print(f"Wrote {count} examples to {arguments.output}")
    return 0


def prepare(arguments: Namespace) -> int:
    print(f"Wrote {jaxhaze.prepare(arguments.data, arguments.name, arguments.output, disparity=arguments.disparity)}")
    return 0


def convert(arguments: Namespace) -> int:
    name = jaxhaze.convert(arguments.checkpoints, arguments.output, overwrite=arguments.overwrite)
    print(f"Wrote {name} weights to {arguments.output}")
    return 0


def export(arguments: Namespace) -> int:
    model = jaxhaze.load(arguments.weights, **dict(arguments.set))
    difference = jaxhaze.export_model(
        model, arguments.output, arguments.format, size=arguments.size, overwrite=arguments.overwrite
    )
    print(f"Wrote {arguments.output}; reloaded, it is within {difference:.1g} of the model")
    return 0
