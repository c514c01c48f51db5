// Each link that a reader can see, in the page's own coordinates.
() => {
  const whole = (number) => Math.round(number) || 0;
  const clip = (text) => String(text || "").replace(/\s+/g, " ").trim().slice(0, 2000).toWellFormed();
  const isShown = (element, box) =>
    box.width > 0 && box.height > 0 && box.right + scrollX > 0 && box.bottom + scrollY > 0 &&
    element.checkVisibility({ visibilityProperty: true });
  // A headline is often a heading inside the link, in a larger font than the link's own.
  const largestFont = (anchor) => {
    const sizes = [];
    const texts = document.createTreeWalker(anchor, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      const holder = texts.currentNode.parentElement;
      if (texts.currentNode.data.trim() && holder.checkVisibility()) sizes.push(holder);
    }
    return (sizes.length ? sizes : [anchor])
      .reduce((most, each) => Math.max(most, parseFloat(getComputedStyle(each).fontSize)), 0);
  };
  const found = [];
  for (const anchor of document.querySelectorAll("a[href]")) {
    if (typeof anchor.href !== "string" || anchor.href.length > 4096) continue;
    // A link around a floated or positioned picture has no size of its own.
    const shown = [anchor, ...anchor.children].find((each) => isShown(each, each.getBoundingClientRect()));
    if (!shown) continue;
    const box = shown.getBoundingClientRect();
    const image = anchor.querySelector("img");
    const size = image && image.getBoundingClientRect();
    found.push({
      href: anchor.href,
      text: clip(anchor.innerText) || clip(image && image.alt) || clip(anchor.ariaLabel),
      font_size: whole(largestFont(anchor)),
      x: whole(box.left + scrollX),
      y: whole(box.top + scrollY),
      picture: image && {
        src: clip(image.currentSrc || image.src),
        width: whole(size.width),
        height: whole(size.height),
      },
    });
    if (found.length === 20000) break;
  }
  return found;
}
