// Opens a URL such as …/#setup at its heading, whose id has a prefix.

const ANCHOR_PREFIX = "h-"; // Matches the server's.

function scrollToHeading() {
  if (document.querySelector(".prose :target")) return;
  const expectedHash = `#${ANCHOR_PREFIX}${location.hash.slice(1)}`.toLowerCase();
  const link = [...document.querySelectorAll(".heading-link")].find(({ hash }) => hash.toLowerCase() === expectedHash);
  if (link) location.replace(link.hash);
}

addEventListener("hashchange", scrollToHeading);
addEventListener("load", scrollToHeading);
