"""A result as text."""

from monitor.evaluate.result import Result


def print_result(result: Result) -> None:
    print(result.run_id)
    for name, metric in result.metrics.items():
        print(name, metric.evidence, metric.value or metric.reason)
