from importlib.util import find_spec

if __name__ == "__main__":
    if find_spec("artemis_hf") is None:  # in the clone it is a link, which `hf upload` does not follow
        raise SystemExit(
            "The folder artemis_hf is missing beside app.py. From the clone, run `artemis-hf push space OWNER/NAME`, "
            "or `hf upload OWNER/NAME src/artemis_hf artemis_hf --repo-type space`."
        )
    from artemis_hf.app import serve_space

    serve_space()
