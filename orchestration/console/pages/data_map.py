"""The data map and the rules. What reads the application's tables is loaded on demand."""

from fastapi import APIRouter, Request, Response

from orchestration.console.dependencies import ShortText, SignedIn
from orchestration.console.diagram import BOX_HEIGHT, BOX_WIDTH, lay_out
from orchestration.console.rendering import render

router = APIRouter()


@router.get("/data-map")
def data_map(request: Request, upkeep: SignedIn) -> Response:
    tables = upkeep.privacy.data_map()
    results = {each.check.name: each.last for each in upkeep.health.checks()}
    return render(
        request,
        "data_map.html",
        tables=tables,
        diagram=lay_out(tables),
        box=(BOX_WIDTH, BOX_HEIGHT),
        last_look=results.get("nothing_unclassed_looks_personal"),
    )


@router.post("/data-map/unclassed")
def unclassed(request: Request, upkeep: SignedIn) -> Response:
    return render(request, "parts/unclassed.html", draft=upkeep.privacy.discover())


@router.get("/rules")
def rules(request: Request, upkeep: SignedIn) -> Response:
    duties = {duty.job: duty for duty in upkeep.health.duties()}
    return render(request, "rules.html", rules=upkeep.rules.all(), duties=duties)


@router.post("/rules/{job}/preview")
def preview(request: Request, upkeep: SignedIn, job: ShortText) -> Response:
    return render(request, "parts/rule_preview.html", report=upkeep.rules.preview(job))
