"""REST. Handlers only translate HTTP."""
