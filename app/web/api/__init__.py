"""REST. Handlers only translate HTTP."""

from app.web.api import accounts, biopsies, cases, health, patients, pictures, reviews, worklist

ROUTERS = [each.router for each in (cases, pictures, reviews, biopsies, worklist, patients, accounts, health)]
