// Each conversation's unsent message. Its text is in localStorage; its files are too large for that.

const settled = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

const opening = indexedDB.open("drafts");
opening.onupgradeneeded = () => opening.result.createObjectStore("files");
const database = settled(opening);
const fileStore = async () => (await database).transaction("files", "readwrite").objectStore("files");

/** The texts that localStorage had no room for. They last until the page is closed. */
const oversized = new Map();

export const draftText = (thread) => oversized.get(thread) ?? localStorage[`draft:${thread}`] ?? "";

export function setDraftText(thread, text) {
  oversized.delete(thread);
  localStorage.removeItem(`draft:${thread}`);
  try {
    if (text) localStorage[`draft:${thread}`] = text;
  } catch {
    oversized.set(thread, text);
  }
}

/** The files, each as `{ id, part }`. */
export const draftFiles = async (thread) => await settled((await fileStore()).get(thread)) ?? [];

/** Replaces the files with `change(files)`, in one transaction. */
export async function changeDraftFiles(thread, change) {
  const store = await fileStore();
  const files = change(await settled(store.get(thread)) ?? []);
  await settled(files.length ? store.put(files, thread) : store.delete(thread));
}

export async function clearDrafts() {
  Object.keys(localStorage).filter((key) => key.startsWith("draft:")).forEach((key) => localStorage.removeItem(key));
  await settled((await fileStore()).clear());
}
