from app.web.api.routing import api_router

router = api_router("exports")
