"""Answering together the requests that arrived while the model was busy."""

import asyncio
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from tfgcnn.server.protocol import Arrays, Request, response
from tfgcnn.server.top_k import likeliest

_MOST_TEXTS_TOGETHER, _MOST_BYTES_TOGETHER = 256, 1 << 20
_SHARE_ON_LOOP, _MOST_BYTES_ON_LOOP = 1024, 1 << 11
Waiting = tuple[Request, "asyncio.Future[bytes]"]


class Batcher:
    def __init__(self, model: Callable[[Request], Arrays], most_texts: int, is_quick: bool) -> None:
        """`most_texts` is for one call. A model that `is_quick` gets small batches on the loop."""
        # `most_texts` falls with the number of labels, and so with the cost of a text's answer.
        self._most_on_loop = most_texts // _SHARE_ON_LOOP if is_quick else 0
        self._model, self._most_texts = model, most_texts
        self._waiting: dict[asyncio.Future[bytes], Request] = {}
        self._working: asyncio.Task[None] | None = None

    def __call__(self, request: Request) -> "asyncio.Future[bytes]":
        """Cancel the answer if it is no longer wanted."""
        answer: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._waiting[answer] = request
        answer.add_done_callback(lambda done: self._waiting.pop(done, None))
        if self.is_idle:
            self._working = asyncio.create_task(self._work())
        return answer

    @property
    def is_idle(self) -> bool:
        return self._working is None or self._working.done()

    async def _work(self) -> None:
        while batch := self._next_batch():
            requests, answers = zip(*batch, strict=True)
            try:
                if self._is_small(requests):
                    bodies = self._bodies(requests)
                else:
                    bodies = await asyncio.to_thread(self._bodies, requests)
            except Exception as error:
                for answer in answers:
                    if not answer.done():
                        answer.set_exception(error)
                continue
            for answer, body in zip(answers, bodies, strict=True):
                if not answer.done():  # Its request may have been cancelled.
                    answer.set_result(body)

    def _is_small(self, requests: Sequence[Request]) -> bool:
        """A larger batch would hold up the other routes, and leave a core idle."""
        size, length = sum(one.size for one in requests), sum(one.length for one in requests)
        return size <= self._most_on_loop and length <= _MOST_BYTES_ON_LOOP

    def _bodies(self, requests: Sequence[Request]) -> list[bytes]:
        """Also encodes the answers, which for many labels takes longer than the model does."""
        if requests[0].size > self._most_texts:
            return [response(requests[0], self._in_parts(requests[0]))]
        texts = {
            name: [text for request in requests for text in request.texts[name]]
            for name in requests[0].texts
        }
        outputs = self._model(requests[0]._replace(texts=texts))
        bounds = itertools.pairwise([0, *itertools.accumulate(one.size for one in requests)])
        bodies = []
        for request, (start, end) in zip(requests, bounds, strict=True):
            own = {name: rows[start:end] for name, rows in outputs.items()}
            bodies.append(response(request, likeliest(own, request.top_k)))
        return bodies

    def _in_parts(self, request: Request) -> Arrays:
        """With `top_k`, a request may have more texts than there is room to score at once."""
        parts, step = [], self._most_texts
        for start in range(0, request.size, step):
            texts = {name: own[start : start + step] for name, own in request.texts.items()}
            parts.append(likeliest(self._model(request._replace(texts=texts)), request.top_k))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _next_batch(self) -> list[Waiting]:
        """Takes requests in their order, while they are plain texts for one signature.

        A prompt or a search of the client's own size could hold up the others for long.
        """
        batch: list[Waiting] = []
        size = length = 0
        most_texts = min(self._most_texts, _MOST_TEXTS_TOGETHER)
        for answer, request in self._waiting.items():
            if answer.done():
                continue
            size, length = size + request.size, length + request.length
            fits = size <= most_texts and length <= _MOST_BYTES_TOGETHER
            is_plain = "text" in request.texts and not request.numbers
            if batch and not (fits and is_plain and request.signature == batch[0][0].signature):
                break
            batch.append((request, answer))
        for _, answer in batch:
            del self._waiting[answer]
        return batch
