"""A backup's folder, which is marked as unfinished from before its first file until after its last row."""

import json
from pathlib import Path

from clusterd.errors import InvalidInputError
from clusterd.settings import Settings
from clusterd.storage.blobs import sync
from clusterd.storage.copying import CopyReport, copy_store
from clusterd.storage.ids import timestamp
from clusterd.storage.store import UNFINISHED_BACKUP_FILE, open_store

REPORT_FILE = "backup.json"


def back_up(settings: Settings, folder: Path) -> CopyReport:
    """Copies the store that the settings name, which may be in use, into a new data folder."""
    if folder.exists() and any(folder.iterdir()):
        raise InvalidInputError("invalid_setting", f"{folder} is not empty. Name a new folder.")

    mark = folder / UNFINISHED_BACKUP_FILE
    with open_store(settings, beside_server=True) as source:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark.touch(exist_ok=False)
        sync(folder)
        with open_store(settings.embedded_in(folder), as_new_backup=True) as target:
            report = copy_store(source, target)

    contents = {"finished_at": timestamp(), "saved": report.merged.added, "not_saved": report.failures}
    mark.write_text(json.dumps(contents, indent=1) + "\n")
    sync(mark)
    mark.rename(folder / REPORT_FILE)
    sync(folder)
    return report
