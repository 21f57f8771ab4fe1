// The token. It is in local storage, which unlike a cookie no other port of the host gets to see.

const KEY = `agentd ${location.pathname}`;

/** @returns {string | null} */
export function storedToken() {
  return localStorage.getItem(KEY);
}

/** @param {string} token */
export function keepToken(token) {
  localStorage.setItem(KEY, token);
}

/** Needs no daemon. */
export function logOut() {
  localStorage.removeItem(KEY);
  dispatchEvent(new Event("logged-out"));
}

// Another tab has logged out.
addEventListener("storage", () => storedToken() || dispatchEvent(new Event("logged-out")));
