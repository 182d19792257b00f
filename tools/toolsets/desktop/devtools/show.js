// Writes objects out as JSON, until they have filled size characters.
function (size, ...objects) {
  const path = [];
  function simplify(_, value) {
    if (typeof value == "bigint" || value instanceof RegExp || value instanceof Error) return String(value);
    if (typeof value != "object" || value === null) return value;
    if (value instanceof Node) return value.outerHTML ?? value.textContent ?? value.nodeName;
    while (path.length && path.at(-1).shown !== this) path.pop();
    if (path.some(step => step.value === value)) return "[circular]";
    if (path.length > 20) return "[deep]";
    const shown = !Array.isArray(value) && value[Symbol.iterator] ? [...value] : value;
    path.push({ value, shown });
    return shown;
  }
  return objects.map(object => {
    try {
      const text = size > 0 ? JSON.stringify(object, simplify) ?? "" : "";
      size -= text.length;
      return text;
    } catch {
      return "";
    }
  });
}
