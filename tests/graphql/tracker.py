"""An issue tracker that Strawberry serves, on a thread of this process."""

import dataclasses
import datetime
import socket
import threading
from collections.abc import Iterable
from typing import Annotated

import strawberry
import uvicorn
from strawberry import relay
from strawberry.asgi import GraphQL

from tests.kit.stage import eventually

ISSUES = {}
MUTATIONS = []


@strawberry.type
class Label(relay.Node):
    id: relay.NodeID[int]
    name: str


@strawberry.type
class User:
    id: strawberry.ID


@strawberry.type
class Place:
    city: str
    country: str | None


@strawberry.input
class PlaceInput:
    city: str
    country: str | None = None


@strawberry.type
class Issue:
    id: strawberry.ID
    title: str
    points: int | None
    created_at: datetime.datetime
    place: Place = strawberry.field(default_factory=lambda: Place(city="Leeds", country="UK"))
    label_count: strawberry.Private[int] = 1
    assignee_id: strawberry.Private[str | None] = "ana"

    @strawberry.field
    def assignee(self) -> User | None:
        return self.assignee_id and User(id=self.assignee_id)

    @strawberry.field(deprecation_reason="Gone.")
    def legacy(self) -> str:
        raise ValueError("This field has been withdrawn.")

    @relay.connection(relay.ListConnection[Label])
    def labels(self) -> Iterable[Label]:
        return [Label(id=n, name=f"label {n}") for n in range(self.label_count)]


@strawberry.type
class Person:
    title: int
    name: str


@strawberry.type
class UserError:
    field: list[str] | None
    message: str


@strawberry.type
class IssuePayload:
    issue: Issue | None
    user_errors: list[UserError] = strawberry.field(default_factory=list)


@strawberry.input
class IssueFields:
    title: str | None = strawberry.UNSET
    points: int | None = strawberry.UNSET
    assignee_id: strawberry.ID | None = strawberry.UNSET
    place: PlaceInput | None = strawberry.UNSET


@strawberry.input
class UpdateIssueInput(IssueFields):
    id: strawberry.ID


@strawberry.type
class Query:
    @strawberry.field(description="Finds one issue.")
    def issue(self, id: strawberry.ID) -> Issue | None:
        return ISSUES.get(id)

    @relay.connection(relay.ListConnection[Label])
    def labels(self, count: int = 120) -> Iterable[Label]:
        return [Label(id=n, name=f"label {n}") for n in range(count)]

    @strawberry.field
    def issues(self, limit: int = 2, offset: int = 0) -> list[Issue]:
        return list(ISSUES.values())[offset:][:limit]

    @strawberry.field
    def colleague_edits(self) -> bool:
        ISSUES["5"].title = "Theirs"
        return True

    @strawberry.field
    def find(self, select: str) -> list[Annotated[Issue | Person, strawberry.union("Found")]]:
        return [ISSUES["1"], Person(title=7, name=select)]


def _update(id, fields):
    MUTATIONS.append(id)
    if fields.title == "":
        return IssuePayload(issue=None, user_errors=[UserError(field=["title"], message="It cannot be empty.")])
    given = {
        name: own
        for name in ("title", "points", "assignee_id", "place")
        if (own := getattr(fields, name)) is not strawberry.UNSET
    }
    ISSUES[id] = dataclasses.replace(ISSUES[id], **given)
    if fields.title == "Break":
        raise ValueError("The notification could not be sent.")
    return IssuePayload(issue=ISSUES[id])


@strawberry.type
class Mutation:
    @strawberry.mutation
    def update_issue(self, input: UpdateIssueInput) -> IssuePayload:
        return _update(input.id, input)

    @strawberry.mutation
    def issue_update(self, id: strawberry.ID, input: IssueFields) -> IssuePayload:
        return _update(id, input)

    @strawberry.mutation
    def rename(self, input: UpdateIssueInput) -> IssuePayload:
        return _update(input.id, input)

    @strawberry.mutation
    def create_issue(self, input: IssueFields) -> IssuePayload:
        return IssuePayload(issue=add(str(len(ISSUES) + 1), input.title, datetime.datetime.now(datetime.UTC)))

    @strawberry.mutation
    def delete_issue(self, id: strawberry.ID) -> bool:
        return bool(ISSUES.pop(id))


def add(id, title, created_at=datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)):
    return ISSUES.setdefault(id, Issue(id=id, title=title, points=1, created_at=created_at))


def reset():
    ISSUES.clear()
    MUTATIONS.clear()
    for id in "12345":
        add(id, f"Issue {id}")


class Tracker:
    def __init__(self, *extensions):
        app = GraphQL(strawberry.Schema(Query, Mutation, extensions=extensions))
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none", loop="asyncio"))
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/graphql"

    def __enter__(self):
        self._thread.start()
        eventually(lambda: self._server.started)
        return self

    def __exit__(self, *exception):
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()
