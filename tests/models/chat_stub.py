"""An OpenAI-compatible server on loopback. Its model sees a dog in red images, and nothing else."""

import base64
import io
import json
import math
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

from pope_spark.options.declaration import flag

IMAGES = [f"{number}.png" for number in range(6)]
#: Even images hold a dog, and none a cat or a cow. Both strategies ask about the dog.
QUESTIONS = [
    {
        "category": strategy,
        "image": image,
        "text": f"Is there a {name} in the image?",
        "label": name == "dog" and number % 2 == 0,
    }
    for strategy, other in (("random", "cat"), ("popular", "cow"))
    for number, image in enumerate(IMAGES)
    for name in ("dog", other)
]


def ask_arguments(options):
    return ["ask", *(str(argument) for key, value in options.items() for argument in (flag(key), value))]


def lines(options):
    return [json.loads(line) for line in options["output"].read_text().splitlines()]


def question_in(body):
    return body["messages"][0]["content"][1]["text"]


def many_questions(images, count):
    return [{"image": image, "text": f"Is there a thing {n}?"} for image in images for n in range(count)]


def completion(text, p_yes=None, finish_reason="stop", **message):
    tokens = [("Yes", p_yes * 0.8), (" no", (1 - p_yes) * 0.8), ("The", 0.2)] if p_yes else []
    top = [{"token": token, "logprob": math.log(probability)} for token, probability in tokens]
    logprobs = {"content": [{"top_logprobs": top}]} if top else None
    message = {"role": "assistant", "content": text, **message}
    return {"choices": [{"message": message, "logprobs": logprobs, "finish_reason": finish_reason}]}


def image_in(body):
    return Image.open(
        io.BytesIO(base64.b64decode(body["messages"][0]["content"][0]["image_url"]["url"].partition(",")[2]))
    )


def correct_reply(body):
    sees = image_in(body).getpixel((0, 0))[0] > 200 and "dog" in body["messages"][0]["content"][1]["text"]
    return 200, completion("Yes." if sees else "No.", 0.9 if sees else 0.25)


class ChatStub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.reply, self.bodies, self.keys, self.paths = correct_reply, [], set(), set()
        self.reply_headers = {"Retry-After-Ms": 1}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        """Ignore the broken connection of a client that timed out or was killed."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.keys.add(self.headers["Authorization"])
        self.server.paths.add(self.path)
        status, content = self.server.reply(body)
        if isinstance(content, Iterator):  # the body comes in pieces, and ends with the connection
            self.send_response(status)
            self.end_headers()
            self.wfile.writelines(content)
            return
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **self.server.reply_headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
