"""The ceiling: uvicorn with a handler that reads the body and does nothing."""

import os

import uvicorn


async def app(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    headers = [(b"content-type", b"application/json"), (b"content-length", b"2")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": b"{}"})


if __name__ == "__main__":
    quiet = {"log_level": "error", "access_log": False, "lifespan": "off", "proxy_headers": False}
    uvicorn.run(app, port=int(os.environ["RACE_PORT"]), server_header=False, **quiet)
