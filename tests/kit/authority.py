"""An authorization server on loopback, and an MCP server at `/mcp` that takes only its tokens. It also issues JWTs."""

import asyncio
import base64
import contextlib
import hashlib
import html
import secrets
import time
from urllib.parse import parse_qsl, urlencode

import httpx2
import jwt
from anyio.from_thread import start_blocking_portal
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp_types import ToolAnnotations
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.routing import Route

from callsheet.serve.listener import bind, serving, url_of

KNOWN_CLIENT = {"clientId": "known-client", "clientSecret": "known-client-secret"}


class Authority:
    def __init__(self):
        self._socket = bind("127.0.0.1", 0)
        self.url = url_of(self._socket)
        self.entry = {"url": f"{self.url}/mcp"}
        self.grants, self.access_tokens = [], set()
        self.keys, self.bearers, self.exchanges = {}, [], []
        self.echoes_in_exchange = self.names_accounts = False
        self.revocation_status = None  # With None it has no endpoint for that.
        self.puts, self.refresh_takes_s = [], 0.3  # That is long enough for a second process to try the same token.
        self._codes, self._refresh_tokens = {}, set()
        self._accounts = {}  # by code or token
        self.rotate_key()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(self._serving()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def revoke_all(self):
        self.access_tokens.clear()
        self._refresh_tokens.clear()

    def rotate_key(self):
        self.keys = {secrets.token_hex(4): ec.generate_private_key(ec.SECP256R1())}

    def jwt_for(self, subject, key=None, **claims):
        ((kid, own_key),) = self.keys.items()
        claims = {"iss": self.url, "aud": "callsheet", "sub": subject, "exp": time.time() + 600} | claims
        return jwt.encode(
            {name: value for name, value in claims.items() if value}, key or own_key, "ES256", {"kid": kid}
        )

    def consent(self, url, account=""):
        """What a person does in a browser. Gives the address that it is sent back to."""
        return httpx2.post(url, data={"account": account}, trust_env=False).headers["location"]

    @contextlib.asynccontextmanager
    async def _serving(self):
        server = MCPServer("protected", log_level="ERROR")
        server.tool("whoami", annotations=ToolAnnotations(read_only_hint=True), structured_output=False)(
            lambda: "signed in"
        )

        @server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
        def account(context: Context) -> str:
            return self._accounts[context.request_context.request.headers["authorization"].removeprefix("Bearer ")]

        @server.tool(structured_output=False)
        def put(n: int, context: Context) -> str:
            self.puts.append((account(context), n))
            return "done"

        protected = server.streamable_http_app()
        routes = [
            Route(
                "/.well-known/oauth-protected-resource/mcp",
                lambda _: JSONResponse({"resource": self.entry["url"], "authorization_servers": [self.url]}),
            ),
            Route("/.well-known/oauth-authorization-server", self._metadata),
            Route("/jwks", self._jwks),
            Route("/register", self._register, methods=["POST"]),
            Route("/authorize", self._authorize, methods=["GET", "POST"]),
            Route("/token", self._token, methods=["POST"]),
            Route("/revoke", self._revoke, methods=["POST"]),
        ]
        own = Starlette(routes=routes)
        challenge = {
            "www-authenticate": f'Bearer resource_metadata="{self.url}/.well-known/oauth-protected-resource/mcp"'
        }

        async def app(scope, receive, send):
            token = Request(scope).headers.get("authorization", "").removeprefix("Bearer ")
            self.bearers.append(token)
            if scope["path"] == "/api/account" and token in self.access_tokens:
                return await JSONResponse(self._accounts[token])(scope, receive, send)
            guarded = (
                protected
                if token in self.access_tokens
                else JSONResponse({"error": f"bad token {token}"}, 401, challenge)
            )
            return await (guarded if scope["path"] in ("/mcp", "/api/account") else own)(scope, receive, send)

        async with protected.router.lifespan_context(protected), serving(app, self._socket):
            yield

    async def _metadata(self, request):
        paths = {
            "authorization_endpoint": "authorize",
            "token_endpoint": "token",
            "registration_endpoint": "register",
            "jwks_uri": "jwks",
            **({"revocation_endpoint": "revoke"} if self.revocation_status else {}),
        }
        abilities = {
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
        }
        return JSONResponse(
            {"issuer": self.url, **{name: f"{self.url}/{path}" for name, path in paths.items()}, **abilities}
        )

    async def _jwks(self, request):
        published = (
            jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": kid}
            for kid, key in self.keys.items()
        )
        return JSONResponse({"keys": list(published)})

    async def _register(self, request):
        return JSONResponse(
            await request.json() | {"client_id": secrets.token_hex(8), "token_endpoint_auth_method": "none"}, 201
        )

    async def _authorize(self, request):
        if request.method == "GET":
            return HTMLResponse(
                f'<form method="post" action="{html.escape(str(request.url))}">'
                '<input name="account" aria-label="Account"><button>Allow</button></form>'
            )
        asked, code = request.query_params, secrets.token_hex(8)
        self._accounts[code] = dict(parse_qsl((await request.body()).decode())).get("account", "")
        self._codes[code] = asked["code_challenge"], asked["redirect_uri"]
        return RedirectResponse(f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}", 303)

    async def _revoke(self, request):
        if self.revocation_status != 200:
            return JSONResponse({"error": "unsupported_token_type"}, self.revocation_status)
        token = dict(parse_qsl((await request.body()).decode()))["token"]
        self.access_tokens.discard(token)
        self._refresh_tokens.discard(token)
        return JSONResponse({})

    async def _token(self, request):
        form = dict(parse_qsl((await request.body()).decode()))
        self.grants.append(grant := form["grant_type"])
        account = self._accounts.get(form.get("code") or form.get("refresh_token"), "")
        if grant == "authorization_code":
            proof = (
                base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
            )
            is_good = self._codes.pop(form["code"], None) == (proof, form["redirect_uri"])
        elif grant == "refresh_token":
            is_good = form["refresh_token"] in self._refresh_tokens
            self._refresh_tokens.discard(form["refresh_token"])
            await asyncio.sleep(self.refresh_takes_s)
        else:
            is_good = form.get("client_secret") == KNOWN_CLIENT["clientSecret"]
        if is_good and "subject_token" in form:
            self.exchanges.append(form)
            (key,) = self.keys.values()
            account = jwt.decode(form["subject_token"], key.public_key(), ["ES256"], audience="callsheet")["sub"]
        if not is_good:
            return JSONResponse({"error": "invalid_grant"}, 400)
        access, refresh = f"access-{secrets.token_hex(12)}", f"refresh-{secrets.token_hex(12)}"
        access = form["subject_token"] if self.echoes_in_exchange else access
        self._accounts |= {access: account, refresh: account}
        self.access_tokens.add(access)
        self._refresh_tokens.add(refresh)
        named = {"id_token": self.jwt_for(account)} if self.names_accounts and grant != "refresh_token" else {}
        return JSONResponse(
            {"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600, **named}
        )
