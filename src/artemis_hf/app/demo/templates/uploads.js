// A file, a drop, a paste and the camera all end in the same view of the picture.

const camera = find("camera");
const video = camera.querySelector("video");

async function open(file) {
  const limit = Number(find("alarm").dataset.maxUploadMb);
  if (file.size > limit * 2 ** 20) return announce(file.name + " is over " + limit + " MB. Choose a smaller picture.");
  announce("Sending your picture…", { problem: false });
  const sent = await upload(file).catch(() => null);
  if (!sent) return announce("Your picture could not be sent. Check the connection, and give it again.");
  go([["upload", sent.path.split(/[\\/]/).at(-2)], ...kept("model")]);
}

Object.assign(actions, {
  choose: () => find("file").click(),

  async paste() {
    const items = (await navigator.clipboard?.read().catch(() => null)) ?? [];
    for (const item of items) {
      const type = item.types.find((each) => each.startsWith("image/"));
      if (type) return open(new File([await item.getType(type)], "pasted", { type }));
    }
    announce("No picture could be read from the clipboard. Copy one, and press Ctrl+V or ⌘V.");
  },

  async openCamera() {
    const wanted = { video: { facingMode: "environment" } };
    const stream = await navigator.mediaDevices?.getUserMedia(wanted).catch(() => null);
    if (!stream) return announce("The camera cannot be used. Allow it in your browser, or choose a file.");
    video.srcObject = stream;
    camera.showModal();
  },

  shoot() {
    if (!video.videoWidth) return;
    const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => open(new File([blob], "camera.jpg", { type: blob.type })), "image/jpeg", 0.92);
    camera.close();
  },

  closeCamera: () => camera.close(),
});

camera.addEventListener("close", () => video.srcObject.getTracks().forEach((track) => track.stop()));

find("file").addEventListener("change", ({ target }) => {
  if (target.files.length) open(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
});

function receive(event) {
  const [file] = (event.clipboardData ?? event.dataTransfer).files;
  if (!file) return;
  event.preventDefault();
  open(file);
}
document.addEventListener("paste", receive);
document.addEventListener("drop", receive);
document.addEventListener("dragover", (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
});
