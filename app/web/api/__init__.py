"""REST. Handlers only translate HTTP."""

from app.web.api import (
    accounts,
    batches,
    biopsies,
    cases,
    deliveries,
    dicomweb,
    exports,
    health,
    oversight,
    patients,
    pictures,
    privacy,
    reviews,
    slides,
    worklist,
)

ROUTERS = [
    each.router
    for each in (
        cases,
        batches,
        dicomweb,
        pictures,
        slides,
        exports,
        reviews,
        biopsies,
        worklist,
        patients,
        oversight,
        deliveries,
        accounts,
        privacy,
        health,
    )
]
