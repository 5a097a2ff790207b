"""SwapEMAWeights, and RemoteMonitor against a server of the test's own."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import keras
import pytest
from numpy.testing import assert_allclose

import kerasish
from kerasish import callbacks
from kerasish.core.errors import Notice
from tests.support.training import VALUES, X, assert_same_logs, fit, regressor

DATA = {"x": X, "y": VALUES, "validation_data": (X, VALUES), "batch_size": 11}


def averaging(library=kerasish):
    return regressor(library, optimizer=library.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5))


@pytest.fixture(scope="module")
def keras_logs():
    return fit(averaging(keras), **DATA, callbacks=[keras.callbacks.SwapEMAWeights()])


@pytest.mark.parametrize("on_epoch", [False, True])
def test_validation_sees_the_averages(on_epoch, keras_logs, executor):
    model, plain, seen = averaging(), averaging(), []
    look = callbacks.LambdaCallback(
        on_epoch_end=lambda *_: seen.append(float(((model(X) - VALUES) ** 2).numpy().mean()))
    )
    logs = fit(model, **DATA, callbacks=[callbacks.SwapEMAWeights(on_epoch), look])
    assert_same_logs(logs, keras_logs)
    raw = fit(plain, **DATA)["val_loss"]
    assert_allclose(seen, logs["val_loss"] if on_epoch else raw, 1e-5)
    assert_allclose(model.get_weights()[0], plain.get_weights()[0], 1e-6)


def test_a_backup_between_epochs_holds_the_trained_weights(tmp_path, keras_logs):
    def stop(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def usual():
        return [callbacks.SwapEMAWeights(True), callbacks.BackupAndRestore(tmp_path)]

    with pytest.raises(KeyboardInterrupt):
        fit(averaging(), **DATA, callbacks=[*usual(), callbacks.LambdaCallback(stop)])
    logs = fit(averaging(), **DATA, callbacks=usual())
    assert_allclose(logs["loss"][-1], keras_logs["loss"][-1], 1e-4)


def test_swapping_needs_averages():
    with pytest.raises(ValueError, match="use_ema=True"):
        fit(regressor(), X, VALUES, callbacks=[callbacks.SwapEMAWeights()])


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            server.received.append((self.path, self.headers, body))
            self.send_response(302 if self.path == "/moved" else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        do_GET = do_POST

    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.root = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("as_json", [False, True])
def test_each_epoch_is_posted(server, as_json):
    monitor = callbacks.RemoteMonitor(server.root, "/p", "f", {"X-Key": "a"}, as_json)
    model = regressor(metrics=[kerasish.metrics.R2Score(None, name="a&b")])
    logs = fit(model, X, VALUES, callbacks=[monitor])
    assert len(server.received) == 3
    path, headers, body = server.received[-1]
    assert (path, headers["X-Key"]) == ("/p", "a")
    assert headers["Content-Type"].endswith("json" if as_json else "urlencoded")
    sent = json.loads(body if as_json else parse_qs(body)["f"][0])
    assert sent == {"epoch": 2, "loss": logs["loss"][-1], "a&b": list(logs["a&b"][-1])}


def test_a_failure_gives_a_notice_and_no_redirect_is_followed(server):
    with pytest.warns(Notice, match="could not send"):
        fit(regressor(), X, VALUES, callbacks=[callbacks.RemoteMonitor(server.root, "/moved")])
    assert [path for path, _, _ in server.received] == ["/moved"] * 3
    with pytest.raises(ValueError, match="http://"):
        callbacks.RemoteMonitor("no-scheme")
