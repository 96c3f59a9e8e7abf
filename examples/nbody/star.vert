#version 330
// Places a star, and colours it by the galaxy and the radius that it started at.

in vec3 position;
in float origin;
uniform vec2 fit;
uniform float gain;
out vec3 light;

void main() {
    gl_Position = vec4(position.xy * fit / 6.0, 0.0, 1.0);
    vec3 rim = origin > 0.0 ? vec3(0.12, 0.4, 1.0) : vec3(1.0, 0.2, 0.08);
    light = mix(vec3(0.5, 0.4, 0.28), rim, smoothstep(0.05, 0.45, abs(origin))) * gain * 1500.0;
}
