"""REST. Handlers only translate HTTP."""

from app.web.api import (
    accounts,
    biopsies,
    cases,
    exports,
    health,
    oversight,
    patients,
    pictures,
    reviews,
    slides,
    worklist,
)

ROUTERS = [
    each.router
    for each in (cases, pictures, slides, exports, reviews, biopsies, worklist, patients, oversight, accounts, health)
]
