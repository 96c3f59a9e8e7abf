#version 330
// Projects a point of the scan, colours it by its height, and highlights a ring around the picked point.

in vec3 position;
in float intensity;
out vec3 light;
uniform vec3 eye;
uniform vec2 pitch, zoom;
uniform vec4 picked;
uniform float gain;

void main() {
    vec3 at = position - eye;
    float ahead = pitch.x * at.z - pitch.y * at.y;
    gl_Position = vec4(zoom * vec2(at.x, pitch.x * at.y + pitch.y * at.z), 0.0, ahead);

    // Far points crowd into fewer pixels, so each one is drawn dimmer.
    vec3 color = mix(vec3(0.02, 0.3, 0.9), vec3(1.0, 0.5, 0.1), smoothstep(0.1, 0.8, position.y));
    if (picked.w >= 0.0 && abs(distance(position, picked.xyz) - 0.12) < 0.02) color = vec3(12.0);
    light = color * intensity * intensity * gain / (1.0 + ahead * ahead * ahead);
}
