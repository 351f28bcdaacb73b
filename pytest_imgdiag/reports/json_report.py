"""The JSON report, of one target or of several."""

import json
from collections.abc import Sequence
from typing import Any

from pytest_imgdiag.metrics.report import Report

Json = dict[str, Any]


def render_json(reports: Sequence[Report], *, detail: bool = False) -> str:
    documents = [report.to_json(detail=detail) for report in reports]
    document = documents[0] if len(documents) == 1 else _merged(documents)
    # Indenting would leave the C encoder, which is several times faster.
    return json.dumps(document, allow_nan=False) + "\n"


def _merged(documents: Sequence[Json]) -> Json:
    """One report's shape, with the first target at the top and each in ``targets``."""

    def of_all_targets(key: str) -> list[Json]:
        return [
            {**item, "target": index}
            for index, document in enumerate(documents)
            for item in document[key]
        ]

    joined = {
        "images": {key: image for each in documents for key, image in each["images"].items()},
        "processes": of_all_targets("processes"),
        "gone": of_all_targets("gone"),
    }
    targets = [
        {key: value for key, value in document.items() if key not in ("schema", *joined)}
        for document in documents
    ]
    return {**documents[0], **joined, "targets": targets}
