"""One function for each command. Each returns the exit status."""

import logging
import os
import sys
from argparse import Namespace

import jaxhaze
from jaxhaze.errors import JaxhazeError, listing

logger = logging.getLogger(__name__)


def dehaze(arguments: Namespace) -> int:
    options = {key: value for key, value in vars(arguments).items() if key not in ("command", "weights", "set", "code")}
    report = jaxhaze.dehaze_files(model=jaxhaze.Model.or_bundled(_loaded(arguments)), **options)
    if report.passed_over:
        names = listing((path.name for path in report.passed_over), 3)
        logger.info("Passed over other files and earlier results: %s.", names)
    edited = [path for path, made in report.made_otherwise.items() if not made]
    if settings := [made for made in report.made_otherwise.values() if made]:
        message = "Kept %d results that were made with other settings (%s); --overwrite replaces them."
        logger.warning(message, len(settings), listing(dict.fromkeys(settings), 2))
    if edited:
        logger.warning("Kept %d results that have been edited: %s.", len(edited), listing(edited, 3))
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
        jaxhaze.SaliencyModel.or_bundled(_loaded(arguments)),
        overlay=arguments.overlay,
        attention=arguments.attention,
        overwrite=arguments.overwrite,
    )
    print(f"Wrote {', '.join(filter(None, (arguments.output, arguments.overlay, arguments.attention)))}")
    return 0


def evaluate(arguments: Namespace) -> int:
    from jaxhaze.evaluation.columns import columns_of

    columns_of([], arguments.scores)  # refuses an unknown score before the work and not after
    options = ("with_input", "protocol", "seeds", "cost", "trained_on", "csv", "report", "overwrite")
    comparison = jaxhaze.compare(
        arguments.data,
        _by_name(arguments.weights),
        predictions=_by_name(arguments.predictions),
        settings=dict(arguments.set),
        cache=None if arguments.code else os.environ.get("JAXHAZE_SCORES"),  # imported code may change any model
        **{name: getattr(arguments, name) for name in options},
    )
    first, *others = comparison.results
    is_plain = arguments.format == "text" and not (others or arguments.scores or arguments.cost)
    print(first if is_plain else comparison.table(arguments.format, arguments.scores))
    notes = [*dict.fromkeys(f"Protocol {x.protocol}: {x.method}" for x in comparison.results), *comparison.notes]
    # What follows a table in another format would spoil it.
    for note in notes if arguments.format != "json" else ():
        print(note, file=sys.stdout if arguments.format == "text" else sys.stderr)
    return 0


def _loaded(arguments: Namespace) -> "jaxhaze.Model | jaxhaze.SaliencyModel":
    return jaxhaze.load(arguments.weights, **dict(arguments.set))


def _by_name(sources: list[str]) -> dict[str, str]:
    """Each may be given as NAME=SOURCE."""
    pairs = [text.partition("=")[::2] if "=" in text and not os.path.exists(text) else (text, text) for text in sources]
    if len(named := dict(pairs)) < len(set(pairs)):
        raise JaxhazeError("two methods have one name")
    return named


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
        validate=arguments.validate,
        init=arguments.init,
        steps=arguments.steps,
        overrides=dict(arguments.set) | ({"init_parts": arguments.init_parts} if arguments.init_parts else {}),
        profile=arguments.profile,
    )
    print(f"The weights are in {weights}")
    return 0


def synthesize(arguments: Namespace) -> int:
    count = jaxhaze.synthesize(
        arguments.scenes,
        arguments.output,
        recipe=arguments.recipe,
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
    model = _loaded(arguments)
    difference = jaxhaze.export_model(
        model, arguments.output, arguments.format, size=arguments.size, overwrite=arguments.overwrite
    )
    print(f"Wrote {arguments.output}; reloaded, it is within {difference:.1g} of the model")
    return 0
