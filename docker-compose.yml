services:
  lesionlens:
    build: .
    restart: unless-stopped
    # Only this machine can connect. Put a TLS proxy in front to serve others.
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data

volumes:
  data:
