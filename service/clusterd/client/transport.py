"""Requests that are repeated where that is safe, and jobs that are followed to their end."""

import contextlib
import json
import secrets
import time
from collections.abc import Callable
from typing import Any

import httpx

from clusterd.client.results import Document

Progress = Callable[[float], None]

TRY_AGAIN = {429, 502, 503, 504}
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0


class ApiError(Exception):
    """A problem that the server reported. `code` is stable, and `detail` names the cause and the remedy."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(status, code, detail)
        self.status, self.code, self.detail = status, code, detail

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class NoServerError(ConnectionError):
    """Nothing answered, in any of the attempts."""


def _error_of(response: httpx.Response) -> ApiError:
    if response.headers.get("content-type") == "application/problem+json":
        return ApiError(response.status_code, response.json()["code"], response.json()["detail"])
    return ApiError(
        response.status_code,
        "unexpected_reply",
        f"{response.url.netloc.decode()} answered {response.status_code}, and not as clusterd would.",
    )


class Transport:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http, self._retries = http, retries

    def request(self, method: str, path: str, *, repeatable: bool = True, **arguments: Any) -> httpx.Response:
        """Sends a request, with retries. One that is not `repeatable` is sent again only if it surely had no effect."""
        attempt = 0
        while True:
            pause = min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE)
            is_last = attempt >= self._retries
            try:
                response = self.http.request(method, path, **arguments)
            except httpx.TransportError as error:
                if is_last or not (repeatable or isinstance(error, httpx.ConnectError)):
                    raise NoServerError(
                        f"No clusterd answers at {self.http.base_url}. "
                        "Start one with `clusterd serve`, or check the URL."
                    ) from error
            else:
                if response.is_success:
                    return response
                if is_last or response.status_code not in (TRY_AGAIN if repeatable else {429}):
                    raise _error_of(response)
                asked = response.headers.get("retry-after", "")
                pause = int(asked) if asked.isdigit() else pause
            time.sleep(pause)
            attempt += 1

    def json(self, method: str, path: str, **arguments: Any) -> Document:
        """Sends a request, and returns its reply's JSON."""
        document: Document = self.request(method, path, **arguments).json()
        return document

    def _follow(self, job: Document, progress: Progress) -> Document:
        while job["status"] in ("queued", "running"):
            with (
                contextlib.suppress(httpx.TransportError),
                self.http.stream("GET", f"/jobs/{job['id']}/events") as events,
            ):
                for line in events.iter_lines():
                    if line.startswith("data:"):
                        job = json.loads(line.removeprefix("data:"))
                        progress(job["progress"])
            if job["status"] in ("queued", "running"):  # the stream broke, but the job outlives its server
                time.sleep(FIRST_PAUSE)
                job = self.json("GET", f"/jobs/{job['id']}")
        return job

    def run_job(self, path: str, arguments: dict[str, Any], progress: Progress | None) -> Document:
        """Runs a job and returns its result. An interrupt, or an exception from `progress`, cancels it."""
        job = self.json(
            "POST", path, headers={"Prefer": "respond-async", "Idempotency-Key": secrets.token_hex(16)}, **arguments
        )
        try:
            job = self._follow(job, progress or (lambda share: None))
        except BaseException:
            with contextlib.suppress(httpx.TransportError):
                self.http.post(f"/jobs/{job['id']}/cancel")
            raise
        if job["status"] != "succeeded":
            cancelled = {"status": 409, "code": "job_cancelled", "detail": f"Job {job['id']} was cancelled."}
            problem = job.get("error", cancelled)
            raise ApiError(problem["status"], problem["code"], problem["detail"])
        return self.json("GET", job["result_url"])
