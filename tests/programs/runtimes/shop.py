"""A healthy Flask application, with threads that keep it busy."""

import sys
import threading
import time

import flask

app = flask.Flask(__name__)
app.secret_key = "test"
served = 0


@app.route("/orders/<int:number>", methods=["POST"])
def order(number: int) -> str:
    flask.session["last"] = number
    if number % 7 == 0:
        flask.abort(404)
    return flask.render_template_string("{% for a in b %}{{ a }}{% endfor %}", b=flask.request.get_json())


def load() -> None:
    global served
    while True:
        served += 1
        app.test_client().post(f"/orders/{served}", json=list(range(served % 50)))
        time.sleep(float(sys.argv[1]))


for _ in range(2):
    threading.Thread(target=load, daemon=True).start()
time.sleep(0.5)
print("ready", flush=True)
while sys.stdin.readline():
    print(served, "step", flush=True)
