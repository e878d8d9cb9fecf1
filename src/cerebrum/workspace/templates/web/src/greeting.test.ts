import { expect, test } from "vitest";
import { greet } from "./greeting";

test("greets by name", () => {
  expect(greet("Ada")).toBe("Hello, Ada!");
});

test("greets the world when there is no name", () => {
  expect(greet(" ")).toBe("Hello, world!");
});
