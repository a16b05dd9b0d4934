"""Who may open a study's pages, and who may review."""

import hmac
import ipaddress
from dataclasses import dataclass
from pathlib import Path

from artemis_hf.data import read_table
from artemis_hf.errors import InputError
from artemis_hf.studies.explanations import check_name

_ROLES = ("annotator", "reviewer")


@dataclass(frozen=True)
class _User:
    password: str
    reviews: bool


class Access:
    """With no file of `users`, people type their own names and anyone reviews, which only loopback allows."""

    def __init__(self, host: str, users: str | Path | None) -> None:
        if users is None and not _is_loopback(host):
            raise InputError(
                f"On {host!r} other machines can reach the study, so it needs logins. "
                "Give --users a CSV file with the columns name, password and role."
            )
        self.logins = users is not None
        self._users = {} if users is None else _read_users(Path(users))

    def check_login(self, name: str, password: str) -> bool:
        user = self._find(name)
        return user is not None and hmac.compare_digest(user.password.encode(), password.encode(errors="replace"))

    def annotator(self, login: str | None, typed: str | None) -> str:
        return check_name(login if self.logins else typed)

    def reviews(self, login: str | None) -> bool:
        return not self.logins or ((user := self._find(login)) is not None and user.reviews)

    def _find(self, name: str | None) -> _User | None:
        try:
            return self._users.get(check_name(name))
        except InputError:
            return None


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _read_users(path: Path) -> dict[str, _User]:
    table = read_table(
        path, ("name", "password"), optional=("role",), aliases={"name": ("user", "username")}, line_column="line"
    )
    users: dict[str, _User] = {}
    for row in table.to_pylist():
        role, place = row.get("role", "").lower() or _ROLES[0], f"{path}, line {row['line']}"
        try:
            name = check_name(row["name"])
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        if not row["password"]:
            raise InputError(f"{place}: the password is empty. Fill it in.")
        if role not in _ROLES:
            raise InputError(f"{place}: unknown role {role!r}. Use {' or '.join(_ROLES)}.")
        if name in users:
            raise InputError(f"{place}: {name!r} is listed twice. Keep one line.")
        users[name] = _User(row["password"], role == "reviewer")
    if not users:
        raise InputError(f"{path} lists nobody. Add a line for each person.")
    return users
