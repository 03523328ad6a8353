"""An issue tracker, as an MCP server on stdio: `python -m callsheet.demo.tracker`."""

import random
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import BaseModel, Field

ISSUES = 3_000
CUSTOMERS = 1_200

_AREAS = ("Export", "Login", "Billing", "Search", "Sync", "Upload", "Dashboard", "Webhook")
_FAULTS = ("times out", "shows stale data", "fails on large files", "sends duplicates", "ignores the time zone")
_READS = ToolAnnotations(read_only_hint=True)


class Issue(BaseModel):
    number: int
    title: str
    state: Literal["open", "closed"]
    priority: Literal["low", "normal", "urgent"]
    customer_id: int
    body: str


class Page(BaseModel):
    issues: list[Issue]
    next_page: int | None


class Comment(BaseModel):
    number: int
    text: str


class Comments(BaseModel):
    comments: list[Comment]


def _generated() -> list[Issue]:
    chance = random.Random(7)
    return [
        Issue(
            number=number,
            title=(title := f"{chance.choice(_AREAS)} {chance.choice(_FAULTS)}"),
            state="open" if chance.random() < 0.6 else "closed",
            priority="urgent" if chance.random() < 0.1 else "normal" if chance.random() < 0.6 else "low",
            customer_id=1 + int(CUSTOMERS * chance.random() ** 2),
            body=f"{title}. Seen {chance.randint(2, 40)} times since version 4.{chance.randint(0, 9)}.",
        )
        for number in range(1, ISSUES + 1)
    ]


def build() -> MCPServer:
    server = MCPServer("tracker", instructions="The support team's issues.", log_level="ERROR")
    issues, comments = _generated(), list[Comment]()

    @server.tool(annotations=_READS)
    async def list_issues(
        state: Literal["open", "closed"] | None = None,
        page: Annotated[int, Field(ge=1)] = 1,
        per_page: Annotated[int, Field(ge=1, le=200)] = 200,
    ) -> Page:
        """List issues, a page at a time."""
        matching = [issue for issue in issues if state in (None, issue.state)]
        end = page * per_page
        return Page(issues=matching[end - per_page : end], next_page=page + 1 if end < len(matching) else None)

    @server.tool(annotations=_READS)
    async def get_issue(number: int) -> Issue:
        """Get one issue by its number."""
        if not 1 <= number <= len(issues):
            raise ToolError(f"There is no issue {number}.")
        return issues[number - 1]

    @server.tool(annotations=_READS)
    async def list_comments() -> Comments:
        """List every comment that has been added."""
        return Comments(comments=comments)

    @server.tool()
    async def add_comment(number: int, text: str) -> Comment:
        """Add a comment to an issue. The customer is told at once."""
        await get_issue(number)
        comments.append(Comment(number=number, text=text))
        return comments[-1]

    @server.tool(annotations=ToolAnnotations(idempotent_hint=True))
    async def update_issue(
        number: int,
        title: str | None = None,
        state: Literal["open", "closed"] | None = None,
        priority: Literal["low", "normal", "urgent"] | None = None,
        body: str | None = None,
    ) -> Issue:
        """Change some fields of an issue."""
        given = {"title": title, "state": state, "priority": priority, "body": body}
        changed = {name: value for name, value in given.items() if value is not None}
        issues[number - 1] = (await get_issue(number)).model_copy(update=changed)
        return issues[number - 1]

    return server


if __name__ == "__main__":
    build().run()
