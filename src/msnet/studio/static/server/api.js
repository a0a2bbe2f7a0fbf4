// Requests to the server. Addresses are relative, because the page's own address holds the token.

const UNREACHABLE = "The studio's server does not answer.";
const ANSWER_TIMEOUT_MS = 30_000;

/** `status` is the HTTP status, or 0 where no answer came. */
export class ApiError extends Error {
  constructor(status, body) {
    super(body.error);
    this.status = status;
    this.body = body;
  }
}

/** Gives the response and its body as read by `read`, the name of a Response method. */
async function request(path, read, options) {
  let response;
  try {
    response = await fetch(`api/${path}`, options);
    if (response.ok) return { response, body: await response[read]() };
  } catch {
    throw new ApiError(0, { error: UNREACHABLE });
  }
  const unexplained = { error: `The server failed with error ${response.status}. Its terminal may say why.` };
  throw new ApiError(response.status, await response.json().catch(() => unexplained));
}

export async function getJson(path, signal) {
  const { body } = await request(path, "json", { signal });
  return body;
}

/** For a request that the server answers within half a minute, unless it hangs. */
export function answerTimeout() {
  return AbortSignal.timeout(ANSWER_TIMEOUT_MS);
}

export async function postJson(path, content = {}, signal = null) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(content), signal };
  const { body } = await request(path, "json", options);
  return body;
}

export async function getBitmap(path, signal) {
  const { body } = await request(path, "blob", { signal });
  return createImageBitmap(body);
}

/** Two planes of bytes under the given names, beside the facts in their header. Null where there are none. */
export async function getPlanes(path, [first, second], signal) {
  const { response, body } = await request(path, "arrayBuffer", { signal });
  if (response.status === 204) return null;
  const planes = JSON.parse(response.headers.get("X-Meta"));
  const size = planes.width * planes.height;
  planes[first] = new Uint8Array(body, 0, size);
  planes[second] = new Uint8Array(body, size, size);
  return planes;
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
