"""The commands that answer questions about trained vectors."""

import argparse
from functools import partial
from typing import Any

from line_spark.analysis.embeddings import Embeddings
from line_spark.cli.evaluation import (
    TEST_OPTIONS,
    add_test_options,
    refuse_unheeded,
    score_test,
    tables_given,
)
from line_spark.cli.options import (
    INPUT,
    add_command,
    add_inferred,
    add_labels,
    add_overwrite,
    add_recall,
    add_relation,
    add_settings,
    add_store,
    add_type,
    count,
)
from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.inputs.like_version import inputs_of
from line_spark.parsers import whole
from line_spark.store.outputs import require_file_writable


def add_commands(commands: Any) -> None:
    functions = (similar_command, export_command, report_command)
    similar, export, report = (add_command(commands, each) for each in functions)
    for command in (similar, export, report):
        add_store(command)
        add_type(command)
    for command in (export, report):
        add_overwrite(command)
    for command in (similar, export):
        add_inferred(command)
    similar.add_argument("id", metavar="ID")
    similar.add_argument("-k", "--top", type=count, default=10, metavar="K", help="default: 10")
    add_labels(report)
    export.add_argument(
        "--output", required=True, metavar="PATH", help="a file or, with --faiss, a folder"
    )
    formats = export.add_mutually_exclusive_group()
    formats.add_argument("--binary", action="store_true", help="word2vec's binary format")
    formats.add_argument(
        "--faiss",
        nargs="?",
        const="vector",
        choices=("vector", "target"),
        help="a FAISS index of this column, with its ids (default: vector)",
    )
    export.add_argument("--quantize", action="store_true", help="with --faiss, 8 bits a value")
    add_recall(export)
    add_relation(export)
    report.add_argument(
        "--output", default="report.html", metavar="FILE", help="default: report.html"
    )
    report.add_argument(
        "--earlier",
        type=whole(0),
        metavar="N",
        help="also score this many earlier versions; else 3, or 1 above 100,000 vertices",
    )
    add_test_options(report)
    add_settings(report, [name for name in INPUT if name in TEST_OPTIONS])


def _open(arguments: argparse.Namespace) -> Embeddings:
    return Embeddings.open(arguments.store, arguments.version)


def similar_command(arguments: argparse.Namespace) -> None:
    """Print the vertices nearest to one, by cosine."""
    found = _open(arguments).similar(
        arguments.id, arguments.top, arguments.side, arguments.inferred
    )
    for id_, cosine in found:
        print(f"{id_}\t{cosine:.4f}")


def export_command(arguments: argparse.Namespace) -> dict[str, Any] | None:
    """Write the vectors in word2vec's text or binary format, or as a FAISS index."""
    from line_spark.analysis.export import export, is_export

    embeddings, output = _open(arguments), Location.of(arguments.output)
    if arguments.faiss:
        return embeddings.export_index(
            arguments.output,
            arguments.faiss,
            side=arguments.side,
            relation=arguments.relation,
            quantize=arguments.quantize,
            inferred=arguments.inferred,
            recall=arguments.recall,
            overwrite=arguments.overwrite,
        )
    if arguments.quantize or arguments.inferred or arguments.relation:
        raise InputError("--quantize, --inferred and --relation need --faiss.")
    require_file_writable(output, is_export, inputs_of(embeddings.version), arguments.overwrite)
    written = export(embeddings, output, arguments.binary, arguments.side)
    print(f"Wrote {written:,} vectors to {output}")
    return None


def report_command(arguments: argparse.Namespace) -> None:
    """Write one HTML page on whether a version is any good: the gate, scores, history and a map."""
    from line_spark.analysis.report import report
    from line_spark.analysis.report.document import require_report_writable

    if not arguments.test:
        refuse_unheeded(arguments, [*TEST_OPTIONS, "config"], "report without --test")
    model, output = _open(arguments), Location.of(arguments.output)
    inputs = [arguments.labels, arguments.config, *tables_given(arguments)]
    require_report_writable(output, [*inputs, *inputs_of(model.version)], arguments.overwrite)
    report(
        model,
        labels=arguments.labels or None,
        links=partial(score_test, arguments, model) if arguments.test else None,
        side=arguments.side,
        earlier=arguments.earlier,
    ).save(arguments.output, arguments.overwrite)
    print(f"Wrote {output}")
