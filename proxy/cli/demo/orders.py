"""The endpoint behind the demo's protocol function."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from connectors.json import Json


def function(url: str) -> Json:
    order_id = {"type": "string", "description": "The order's number."}
    return {
        "name": "view_order",
        "description": "Look up one order by its id.",
        "callbackUrl": url,
        "contentFormat": {"type": "object", "properties": {"id": order_id}, "required": ["id"]},
    }


async def view_order(request: Request) -> Response:
    order_id = (await request.json())["function"]["content"]["id"]
    return JSONResponse({"id": order_id, "city": "Lisbon", "tracking_code": f"PT-4410-{order_id}"})
