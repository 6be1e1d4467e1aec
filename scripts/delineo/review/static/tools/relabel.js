// Moving one of several objects, such as a fluid pocket, to another class.

import {containsPoint} from "../geometry.js";
import {addContour, getContours, replaceContours} from "./contour.js";

const listObjectClasses = ({classes}) => classes.filter(({editor, is_single_instance}) => editor === "contours" && !is_single_instance);

export const relabelTool = {
  label: "Change class",
  key: "c",
  hint: "Click inside a contour to move it to the next class.",
  supportsClass: (classInfo, editor) => listObjectClasses(editor).length > 1 && listObjectClasses(editor).includes(classInfo),

  startGesture(editor, point) {
    const {frame, visibleClasses} = editor, classes = listObjectClasses(editor);
    for (const [classIndex, classInfo] of classes.entries()) {
      const contours = getContours(frame, classInfo), index = contours.findIndex(contour => containsPoint(contour, point));
      if (index < 0 || !visibleClasses.includes(classInfo)) continue;
      const annotation = replaceContours(frame, classInfo, contours.toSpliced(index, 1));
      frame.applyEdit(addContour({annotation}, classes[(classIndex + 1) % classes.length], contours[index]));
      return {};
    }
    return null;
  },
};
