"""The JSON report, of one target or of several."""

from collections.abc import Sequence

from pytest_imgdiag.metrics.json_text import encoded_list, encoded_object
from pytest_imgdiag.metrics.report import report_json
from pytest_imgdiag.metrics.to_json import SCHEMA_VERSION, SharedText
from pytest_imgdiag.reports.request import RenderRequest
from pytest_imgdiag.reports.wording import labelled
from pytest_imgdiag.stored import Json


def render(request: RenderRequest) -> str:
    shared = SharedText()
    documents = [report_json(r, request.detail, request.zygotes, shared) for r in request.reports]
    document = documents[0] if len(documents) == 1 else _merged(documents, request)
    if request.verdicts:
        document["verdicts"] = [verdict.to_json() for verdict in request.verdicts]
    for key in document.keys() & {"processes", "zygotes"}:
        document[key] = encoded_list(map(encoded_object, document[key]))
    return "".join([*encoded_object(document), "\n"])


def _merged(documents: Sequence[Json], request: RenderRequest) -> Json:
    """One report's shape, with the first target at the top and each in ``targets``."""
    first = documents[0] if documents else {"schema": SCHEMA_VERSION}
    joined: Json = {
        key: [
            {**item, "target": index}
            for index, document in enumerate(documents)
            for item in document[key]
        ]
        for key in ("processes", "gone", *(["zygotes"] if "zygotes" in first else []))
    }
    joined["images"] = {key: image for each in documents for key, image in each["images"].items()}
    shared = {"schema", *joined}
    targets = [
        {"label": label, **{key: document[key] for key in document if key not in shared}}
        for label, document in zip(labelled(request.reports), documents, strict=True)
    ]
    warnings = [warning for document in documents for warning in document["warnings"]]
    return {**first, **joined, "warnings": warnings, "targets": targets}
