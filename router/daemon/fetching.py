"""A model that comes from a URL. The last good copy is a file, which is loaded like any other."""

import http.client
import io
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from router.config.security import secret, tls_context
from router.config.servers import ModelUrl
from router.config.settings import Settings
from router.connectors.configuration import require_fit
from router.errors import RouterError
from router.model import store
from router.model.history import locked
from router.storage.atomic import write_files

MOST_BYTES = 2 << 30
_ADVICE = {401: "; check model.token", 403: "; check model.token, and serve.allowed_hosts there"}
_SILENCE_SECONDS, _LONGEST_SECONDS = 10, 600


class Fetcher:
    """It blocks."""

    _unused = b""  # a sound model that did not fit, which need not be fetched again

    def refresh(self, settings: Settings) -> None:
        """The copy changes only for a whole model that fits the settings. Raises RouterError."""
        if not ((source := settings.model_url) and (path := settings.model)):
            return
        with locked(path, "lock"):  # workers share the copy
            content = _download(source, (self._unused or _header(path))[: store.HEADER.size])
            if content := content or self._unused:
                model = store.read(io.BytesIO(content), source.shown)
                self._unused = content
                require_fit(settings, model)
                write_files({path: content})
                self._unused = b""


def fetch_or_keep(settings: Settings) -> str:
    """Before a model is first loaded. A failure is only a warning, returned, if there is a copy."""
    if not (settings.model_url and (path := settings.model)):
        return ""
    try:
        store.load(path)
        has_copy = True
    except RouterError:
        has_copy = False
        path.unlink(missing_ok=True)  # its header would pass for the model
    try:
        Fetcher().refresh(settings)
    except RouterError as error:
        if not has_copy:
            raise
        return f"using the last good copy of the model: {error}"
    return ""


def _header(path: Path) -> bytes:
    if not path.exists():
        return b""
    with path.open("rb") as file:
        return file.read(store.HEADER.size)


def _download(source: ModelUrl, known: bytes) -> bytes:
    """Empty if the file starts with the `known` header, which holds its checksum."""
    request = Request(source.url, headers={"User-Agent": "skim-router"})
    if known:
        request.add_header("If-None-Match", store.entity_tag(known))
    if token := secret(source.token, source.token_file, "model.token_file"):
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    is_secure = source.url.lower().startswith("https")
    context = tls_context(source.tls, "model.tls") if is_secure else None
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
    failed = f"cannot fetch the model from {source.shown}"
    deadline = time.monotonic() + _LONGEST_SECONDS
    try:
        with opener.open(request, timeout=_SILENCE_SECONDS) as response:
            content = bytearray(response.read(store.HEADER.size))
            if not content.startswith(store.MAGIC):
                raise RouterError(f"{source.shown} is not a skim-router model")
            if content == known:
                return b""
            while piece := response.read1(1 << 20):
                content += piece
                if len(content) > MOST_BYTES or time.monotonic() > deadline:
                    raise RouterError(f"{failed}: it is over 2 GiB, or takes over ten minutes")
            return bytes(content)
    except HTTPError as error:
        error.close()
        if error.code == 304 and known:
            return b""
        advice = _ADVICE.get(error.code, "")
        raise RouterError(f"{failed}: the server answers {error.code}{advice}") from None
    except OSError as error:
        raise RouterError(f"{failed}: {getattr(error, 'reason', None) or error}") from None
    except (http.client.HTTPException, ValueError) as error:  # its words could quote the token
        raise RouterError(f"{failed}: {type(error).__name__}") from None
