// The HTTP client. The token is read from the URL fragment, which browsers never send to a server.

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function sendRequest(path, query, body) {
  const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
  const response = await fetch(`/api/${path}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    headers: {Authorization: `Bearer ${token}`, "Content-Type": "application/json"},
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new ApiError(
      `The server does not respond. Restart delineo review with --port ${location.port}, and paste its address into this tab.`);
  });
  if (!response.ok) throw new ApiError((await response.json()).error, response.status);
  return response;
}

export const getJson = async (path, query = {}) => (await sendRequest(path, query)).json();
export const postJson = async (path, stem, body) => (await sendRequest(path, {stem}, body)).json();
export const getBitmap = async stem => createImageBitmap(await (await sendRequest("image", {stem})).blob());
