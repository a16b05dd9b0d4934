"""Accounts: who may open a study's pages without a link, and who may review."""

import hmac
import logging
import threading
from functools import cache
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHash, VerificationError

from artemis_hf.data import read_table
from artemis_hf.data.tables import write_csv
from artemis_hf.errors import InputError
from artemis_hf.studies.database import private_file
from artemis_hf.studies.quality import check_name
from artemis_hf.studies.visits import is_loopback

logger = logging.getLogger(__name__)

LOGIN_SECONDS = 7 * 24 * 3600

_ROLES = ("annotator", "reviewer")
_MIN_PASSWORD = 8
_hasher = PasswordHasher()
_hashing = threading.Lock()  # each hash takes 64 MB, so a burst of logins must queue


class Access:
    """With no file of `users`, people type their own names and anyone reviews, which only loopback allows."""

    def __init__(self, host: str, users: str | Path | None) -> None:
        if users is None and not is_loopback(host):
            raise InputError(
                f"On {host!r} other machines can reach the study, so it needs logins. "
                "Give --users a file made by `artemis-hf collect add-user`."
            )
        self.logins = users is not None
        self._path = None if users is None else Path(users).expanduser().absolute()
        self._read: tuple[object, dict[str, dict[str, str]]] = (None, {})
        if not all(_is_hashed(user["password"]) for user in self._users().values()):
            logger.warning(f"{users} has passwords in plain text. `artemis-hf collect add-user` hashes them all.")

    def check_login(self, name: str, password: str) -> bool:
        user, given = self._find(name), password.encode(errors="replace")
        if user is not None and not _is_hashed(user["password"]):
            return hmac.compare_digest(user["password"].encode(), given)
        try:
            with _hashing:  # an unknown name takes as long as a wrong password
                return _hasher.verify(user["password"] if user else _any_hash(), given) and user is not None
        except (VerificationError, InvalidHash):
            return False

    def stamp(self, name: str, secret: str) -> str | None:
        """Kept with a login, which so ends when the account is removed or gets a new password."""
        user = self._find(name)
        return None if user is None else hmac.new(secret.encode(), user["password"].encode(), "sha256").hexdigest()

    def reviews(self, login: str | None) -> bool:
        return not self.logins or ((user := self._find(login)) is not None and user["role"] == "reviewer")

    def _find(self, name: str | None) -> dict[str, str] | None:
        try:
            name = check_name(name)
        except InputError:
            return None
        return self._users().get(name)

    def _users(self) -> dict[str, dict[str, str]]:
        """The file is read again whenever it changes."""
        if self._path is None:
            return {}
        state = self._path.stat() if self._path.is_file() else None
        version = state and (state.st_ino, state.st_mtime_ns, state.st_size)
        if version is None or version != self._read[0]:
            rows = _read_rows(self._path)
            if not rows:
                raise InputError(f"{self._path} lists nobody. Add people with `artemis-hf collect add-user`.")
            self._read = (version, rows)
        return self._read[1]


def add_user(users: str | Path, name: str, password: str, *, role: str | None = None) -> None:
    """Add an account to a file of logins, or give one a new password. Every password in the file ends up hashed.

    Args:
        users: The CSV file. It is made if it does not exist.
        name: The account's name.
        password: Its password, of at least 8 characters.
        role: `annotator` or `reviewer`. By default an account keeps its role, and a new one annotates.
    """
    path = Path(users).expanduser().resolve()
    if role not in (None, *_ROLES):
        raise InputError(f"Unknown role {role!r}. Use {' or '.join(_ROLES)}.")
    if len(password) < _MIN_PASSWORD:
        raise InputError(f"The password is too short. Give at least {_MIN_PASSWORD} characters.")
    rows = _read_rows(path) if path.exists() else {}
    account = rows.setdefault(check_name(name), {"name": check_name(name), "password": "", "role": _ROLES[0]})
    account |= {"password": _hasher.hash(password), "role": role or account["role"]}
    _write_rows(path, rows)


def remove_user(users: str | Path, name: str) -> None:
    """Remove an account from a file of logins, which signs it out. Its answers and verdicts stay in the study."""
    rows = _read_rows(path := Path(users).expanduser().resolve())
    if rows.pop(check_name(name), None) is None:
        raise InputError(f"{users} has no account {name!r}. Check the spelling.")
    if not rows:
        raise InputError(f"{name} has the last account in {users}. Add another first.")
    _write_rows(path, rows)


def _write_rows(path: Path, rows: dict[str, dict[str, str]]) -> None:
    for row in rows.values():
        if not _is_hashed(row["password"]):
            row["password"] = _hasher.hash(row["password"])
    with private_file(path) as draft:
        header = list(dict.fromkeys(column for row in rows.values() for column in row))
        write_csv(draft, header, ([row.get(column, "") for column in header] for row in rows.values()))


def _is_hashed(password: str) -> bool:
    return password.startswith("$argon2")


@cache
def _any_hash() -> str:
    return _hasher.hash("")


def _read_rows(path: Path) -> dict[str, dict[str, str]]:
    """Each account's cells, by its name as the study spells it."""
    table = read_table(path, ("name", "password"), aliases={"name": ("user", "username")}, line_column="_line")
    rows: dict[str, dict[str, str]] = {}
    for row in table.to_pylist():
        row["role"], place = row.get("role", "").lower() or _ROLES[0], f"{path}, line {row.pop('_line')}"
        try:
            name = check_name(row["name"])
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        if not row["password"]:
            raise InputError(f"{place}: the password is empty. Fill it in.")
        if row["role"] not in _ROLES:
            raise InputError(f"{place}: unknown role {row['role']!r}. Use {' or '.join(_ROLES)}.")
        if name in rows:
            raise InputError(f"{place}: {name!r} is listed twice. Keep one line.")
        rows[name] = row
    return rows
