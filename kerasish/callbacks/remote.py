"""Sends each epoch's logs to a server."""

import json
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib import parse, request

import numpy as np

from kerasish.callbacks.base import Callback
from kerasish.core.errors import notify

_TIMEOUT_SECONDS = 10


class _NoRedirect(request.HTTPRedirectHandler):
    """A redirect would drop the logs, and show the headers to another server."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class RemoteMonitor(Callback):
    """Posts the epoch's number and logs to `root + path`, as JSON in the form's `field`.

    With `send_as_json`, the JSON is the whole body. A failure gives a notice, and `fit` goes on.
    """

    _only_watches = _writes_logs = True

    def __init__(
        self,
        root: str = "http://localhost:9000",
        path: str = "/publish/epoch/end/",
        field: str = "data",
        headers: Mapping[str, str] | None = None,
        send_as_json: bool = False,
    ) -> None:
        if parse.urlsplit(root).scheme not in ("http", "https"):
            raise ValueError(f'Received root={root!r}, but expected "http://" or "https://" first.')
        self.root, self.path, self.field = root, path, field
        self.headers, self.send_as_json = headers, send_as_json

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        text = json.dumps({"epoch": epoch, **(logs or {})}, default=lambda x: np.array(x).tolist())
        body = text if self.send_as_json else parse.urlencode({self.field: text})
        headers = {"Content-Type": "application/json"} if self.send_as_json else {}
        headers.update(self.headers or {})
        message = request.Request(self.root + self.path, body.encode(), headers)
        try:
            request.build_opener(_NoRedirect).open(message, timeout=_TIMEOUT_SECONDS).close()
        except (OSError, HTTPException) as error:
            notify(f"RemoteMonitor could not send the logs to {message.host}: {error}")
