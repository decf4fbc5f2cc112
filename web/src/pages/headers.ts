/** From headers as people type them, a JSON object or `NAME: VALUE; NAME: VALUE`, to the text of a JSON object. */
export function parseHeaders(text: string): string {
  if (text.trim().startsWith("{")) {
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`the headers are not valid JSON: ${(error as Error).message}`, { cause: error });
    }
    return text; // As typed, so that no number is rounded.
  }
  const pairs = text.split(/[;\n]/).filter((pair) => pair.trim());
  const entries = pairs.map((pair) => {
    const [, name, value] = /^\s*([^:]+?)\s*:\s*(.*?)\s*$/s.exec(pair) ?? [];
    if (!name) throw new Error(`write the header '${pair.trim()}' as NAME: VALUE`);
    return [name, value];
  });
  return JSON.stringify(Object.fromEntries(entries));
}
