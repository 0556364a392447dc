export const csrfHeader = { "X-CSRF-Token": document.querySelector("meta[name=csrf-token]").content };
