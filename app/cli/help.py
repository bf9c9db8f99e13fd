"""`tfshard help`: the options of `convert`, by task."""

import argparse
from typing import NamedTuple

from tfshard.cli.main import COMMANDS, command_parser
from tfshard.cli.output import say
from tfshard.core.base.errors import UsageError, nearest

TAKES_JSON = False


class Topic(NamedTuple):
    """`groups` are the titles of its options, and `page` is in docs/."""

    summary: str
    page: str
    groups: tuple[str, ...]
    examples: tuple[str, ...]


TOPICS = {
    "sources": Topic(
        "Which files are read, and what their labels are",
        "recipes",
        ("Sources",),
        ("photos/ out --files '*.jpg' --limit 100", "train=photos/circle test=photos/square out"),
    ),
    "images": Topic(
        "Folders and lists of images, masks, many bands, and how images are stored",
        "images",
        ("Image sources", "Stored images"),
        ("photos/ out --channels 1 --image-format png", "fields/ out --bands 4,3,2"),
    ),
    "steps": Topic(
        "Resizing, CLAHE, circle crops, tiles, and your own code",
        "steps",
        ("Steps, which run in the order typed",),
        ("photos/ out --resize 224 --resize-mode pad", "retina.csv out --crop-circle --resize 512 --clahe"),
    ),
    "detection": Topic(
        "Boxes, masks and keypoints: COCO, VOC, YOLO and others",
        "detection",
        ("Detection",),
        ("shapes/ out --resize 256", "shapes/annotations.json out --preset object-detection-api"),
    ),
    "scans": Topic(
        "DICOM and NIfTI",
        "dicom",
        ("DICOM and NIfTI", "Stored images"),
        ("scans/ out --window 40,400", "scans/ out --series", "organs/ out --slices axial"),
    ),
    "audio": Topic(
        "Sound files", "audio", ("Audio",), ("sounds/ out --sample-rate 16000 --mono --duration 1",)
    ),
    "video": Topic(
        "Videos, and folders of frames", "video", ("Video",), ("videos/ out --frames 16 --resize 224",)
    ),
    "downloads": Topic(
        "Lists of URLs", "downloads", ("Downloading",), ("links.csv out --download --resize 256",)
    ),
    "tables": Topic(
        "CSV, JSON, Parquet, workbooks and text: reading and changing columns",
        "tables",
        ("Tables and text",),
        ("trips.csv out --label tipped --drop trip --fill passengers=1",),
    ),
    "fitting": Topic(
        "Vocabularies, z-scores and quantiles",
        "fitting",
        ("Transforms that are fitted on train",),
        ("trips.csv out --vocabulary driver --standardize fare",),
    ),
    "tokens": Topic(
        "Tokenising and packing text",
        "text",
        ("Tokens",),
        ("lines.txt out --tokenize tokenizer.json --pack 128",),
    ),
    "sequences": Topic(
        "Splitting by time, and one record for each user",
        "sequences",
        ("Time and sequences",),
        ("trips.csv out --sequences-by driver --order-by trip --drop passengers",),
    ),
    "splits": Topic(
        "Train and test, folds, groups and shuffling",
        "splits",
        ("Splits and order",),
        ("trips.csv out --split train=0.9,test=0.1 --group-by driver", "photos/ out --folds 5 --stratify"),
    ),
    "editing": Topic(
        "Filtering records, removing duplicates, and changing classes",
        "editing",
        ("Editing, before any step",),
        ("trips.csv out --where 'miles > 2' --dedupe", "photos/ out --drop-classes triangle"),
    ),
    "shards": Topic(
        "Their number, size and compression", "resharding", ("Shards",), ("trips.csv out --shards 8",)
    ),
    "running": Topic(
        "Workers, rejects, overwriting, Flink and Dataflow",
        "clusters",
        ("Running",),
        ("photos/ out --workers 2 --max-rejected 0 --overwrite",),
    ),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "topic",
        nargs="?",
        metavar="TOPIC",
        help="A task, a command, or all. Without it, the tasks are listed.",
    )
    parser.set_defaults(completions={"topic": [*TOPICS, "all", *COMMANDS]})


def run(arguments: argparse.Namespace) -> int:
    name = arguments.topic
    if name is None:
        say("usage: tfshard help TOPIC\n")
        say("\n".join(f"  {topic:<11}{each.summary}" for topic, each in TOPICS.items()))
        say(f"  {'all':<11}Every option of convert")
    elif name in COMMANDS:
        say(command_parser(name).format_help().rstrip())
    elif name == "all":
        say(argparse.ArgumentParser.format_help(_convert(with_plugins=True)).rstrip())
    elif name in TOPICS:
        say(_page(TOPICS[name], _convert(with_plugins=name == "steps")))
    else:
        raise UsageError(
            f"there is no topic {name!r}.{nearest(name, [*TOPICS, *COMMANDS])} See tfshard help."
        )
    return 0


def _convert(*, with_plugins: bool) -> argparse.ArgumentParser:
    from tfshard.cli.flags import HELPING

    parser = command_parser("convert")
    parser.get_default("add_flags_for")([HELPING] * with_plugins)
    return parser


def _page(topic: Topic, parser: argparse.ArgumentParser) -> str:
    formatter, groups = (
        argparse.HelpFormatter("tfshard"),
        {group.title: group for group in parser._action_groups},
    )
    for title in topic.groups:
        formatter.start_section(title)
        formatter.add_arguments(groups[title]._group_actions)
        formatter.end_section()
    examples = "".join(f"  tfshard convert {words}\n" for words in topic.examples)
    return f"{topic.summary}.\n\n{examples}\n{formatter.format_help()}\nThe manual has more, in docs/{topic.page}.md."
