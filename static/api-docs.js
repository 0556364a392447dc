import { csrfHeader } from "./api.js";

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#swagger",
  // By default it sends the document's address to an online validator.
  validatorUrl: null,
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...csrfHeader } }),
});
