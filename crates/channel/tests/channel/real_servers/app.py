"""Adds a slash as FastAPI does, and replies with 201 and the size of the event's data."""


def app(environ, start_response):
    size = str(len(environ["wsgi.input"].read())).encode()
    if environ["PATH_INFO"] == "/in":
        start_response("307 Temporary Redirect", [("location", f"http://{environ['HTTP_HOST']}/in/")])
        return []
    attributes = {"specversion": "1.0", "id": environ["HTTP_CE_ID"], "source": "/gunicorn", "type": "size"}
    start_response("201 Created", [(f"ce-{name}", value) for name, value in attributes.items()])
    return [size]
