"""A MkDocs hook that makes the README the site's home page."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    home = readme.replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.txt)")
    files.append(File.generated(config, "index.md", content=home))
    files.append(File.generated(config, "LICENSE.txt", abs_src_path=str(ROOT / "LICENSE")))
    return files
