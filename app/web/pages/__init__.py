"""Server-rendered pages. Handlers only translate HTTP."""

from app.web.pages import about, accounts, cases

ROUTERS = [each.router for each in (accounts, cases, about)]
