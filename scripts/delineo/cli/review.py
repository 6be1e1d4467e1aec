"""Accept, reject and correct results in the browser. Each decision is saved at once."""

import getpass
from argparse import ArgumentParser, Namespace

from delineo.cli.results import add_results_arguments, open_results


def configure(parser: ArgumentParser) -> None:
    add_results_arguments(parser)
    parser.add_argument("--reviewer", metavar="NAME", help="recorded with each decision (default: your login name)")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the port on 127.0.0.1 (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def run(arguments: Namespace) -> int:
    from delineo.review.server import serve_review
    from delineo.review.session import ReviewSession

    with open_results(arguments) as directory:
        session = ReviewSession(directory, arguments.reviewer or getpass.getuser())
        serve_review(session, port=arguments.port, open_browser=not arguments.no_browser)
    return 0
