"""Server-rendered pages. Handlers only translate HTTP."""
