"""Compare a column of the results with manual measurements: bias, limits of agreement, error, ICC and a plot."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS", help="the output directory of `delineo segment`")
    parser.add_argument("table", type=Path, metavar="TABLE", help="file names and manual measurements")
    parser.add_argument("--column", required=True, metavar="NAME", help="a column of results.csv")
    parser.add_argument("--table-column", metavar="NAME", help="the column of TABLE (default: the same name)")
    parser.add_argument("--automatic", action="store_true", help="use the model's values from before any review")
    parser.add_argument(
        "--output", type=Path, metavar="DIR", help="for the plot and files (default: RESULTS/agreement)"
    )


def run(arguments: Namespace) -> int:
    from delineo.review.agreement import report_agreement
    from delineo.review.pairing import pair_measurements
    from delineo.runs.layout import AGREEMENT

    pairing = pair_measurements(
        arguments.results, arguments.table, arguments.column, arguments.table_column, automatic=arguments.automatic
    )
    print(report_agreement(pairing, arguments.output or arguments.results / AGREEMENT))
    return 0
