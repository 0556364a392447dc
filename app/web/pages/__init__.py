"""Server-rendered pages. Handlers only translate HTTP."""

from app.web.pages import about, accounts, cases, connections, oversight, privacy

ROUTERS = [each.router for each in (accounts, cases, oversight, connections, privacy, about)]
