"""Files from huggingface.co."""

from pathlib import Path

from jaxhaze.errors import JaxhazeError

#: Only a name that starts with this is sent out, so a mistyped path never is.
PREFIX = "hf://"


def download(name: str, file: str, advice: str) -> Path:
    """Fetches a file of `hf://owner/name` or `hf://owner/name@revision`, unless the client's cache has it."""
    import huggingface_hub

    repository, _, revision = name.removeprefix(PREFIX).partition("@")
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision or None))
    except Exception as error:  # the client raises its HTTP library's errors as well as its own
        raise JaxhazeError(
            f"cannot fetch {name} ({type(error).__name__}). "
            f"Download {file} from https://huggingface.co/{repository} and pass {advice}"
        ) from error
