// The parts of the page tell each other what changed, by topic.
//
//   state       the server's state             item        another item is open, or its details changed
//   connection  the server is lost or back     image       the open item's picture
//   queue       the unsaved edits              labels      the open item's drawn and accepted pixels
//   saved       an edit is on disk             prediction  the open item's prediction
//   refused     an edit will not be saved      viewport    zoom or pan
//   settings    the tool, class or overlay     sketch      the stroke, polygon or pointer in hand

const bus = new EventTarget();

/** Calls `listener` at each of `topics`, which are separated by spaces. */
export function on(topics, listener) {
  for (const topic of topics.split(" ")) {
    bus.addEventListener(topic, (event) => listener(event.detail));
  }
}

export function emit(topic, detail) {
  bus.dispatchEvent(new CustomEvent(topic, { detail }));
}
