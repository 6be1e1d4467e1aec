// The default tool for masks, so that a stray click does not edit them.

export const panTool = {
  label: "Pan",
  key: "h",
  hint: "Drag to pan, and scroll to zoom. Choose a tool to edit the active class.",
  cursor: "grab",
  supportsClass: ({editor}) => editor === "brush",
  startGesture: () => null,
};
